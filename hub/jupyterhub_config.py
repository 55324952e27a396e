"""A JupyterHub for a class on one machine. docs/teaching.md has the steps."""

import os
import sys
from pathlib import Path

c = get_config()  # noqa: F821  (JupyterHub supplies it)
tools = Path(sys.executable).parent

# Loopback only. Reach it through an SSH tunnel, or put a reverse proxy with TLS in front.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"

# Learners sign in with their Unix account, and their code runs as that account.
c.Authenticator.allowed_users = set(Path("learners.txt").read_text().split())

# The copy is made as the learner, at every sign-in, and never overwrites their files.
c.Spawner.cmd = [
    "/bin/sh",
    "-c",
    'autograd-pitfalls lab "$HOME/my-lessons" --copy-only && exec jupyterhub-singleuser "$@"',
    "sh",
]
c.Spawner.default_url = "/lab/tree/my-lessons/START_HERE.ipynb"
c.Spawner.http_timeout = 300  # a whole room signs in at once

c.Spawner.environment = {
    "PATH": f"{tools}{os.pathsep}{os.defpath}",
    # Left alone, every kernel starts a thread for each core, and they all wait for each other.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # The lessons' tensors are tiny, and each kernel would hold its own CUDA context.
    "AUTOGRAD_PITFALLS_DEVICE": "cpu",
}

# Every open lesson is a kernel, and learners do not close them.
c.Spawner.args = [
    "--MappingKernelManager.cull_idle_timeout=2700",
    "--MappingKernelManager.cull_connected=True",
]
