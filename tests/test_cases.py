"""The diagnoser on whole programs: the culprit line first, and silence on healthy code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
BEYOND_IT = {
    "curvature_probe",  # a hook that only watches looks the same whether or not it means to
    "film_rating_factors",  # it names the backward, not the line that should have cleared .grad
    "vocabulary_extension",  # it names where the late layer was made, not the call that led there
    "pendulum_rollout_policy",  # one of several routes is cut, which looks like a stop-gradient
    "river_gauge_lstm",  # it names where the state was made, not the store that kept it
    "turbine_staging_buffer",  # NumPy writes to an array that torch.from_numpy shares
}
if torch.__version__ >= "2.14":  # by 2.16 clamp passes on zero at its limits, so this is healthy
    BEYOND_IT.add("gaze_direction_error")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the scorer forks")
@pytest.mark.parametrize(
    "batch", sorted(p.name for p in (ROOT / "tests/cases").iterdir() if p.is_dir())
)
def test_culprits_are_named_and_healthy_programs_pass(batch):
    pytest.importorskip("transformers")
    command = [sys.executable, "benchmarks/accuracy.py", f"tests/cases/{batch}"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert set(re.findall(r"^missed (\w+)", output, re.M)) <= BEYOND_IT, output
    assert re.search(r"first in [1-9]\d* of \d+, quiet on (\d+) of \1$", output), output
