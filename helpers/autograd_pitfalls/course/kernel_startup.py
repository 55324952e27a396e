# Say why a cell fails in a kernel that has not run the cells before it, as on coming back next day.
#
# `lab` names this file in PYTHONSTARTUP. It runs among the learner's variables, and in any Python
# that they start from JupyterLab's terminal, so it needs no package and leaves no name behind.


def _watch_for_skipped_cells() -> None:
    import json
    import os
    import re
    import sys
    from pathlib import Path
    from typing import Any

    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None

    ran: set[str] = set()

    def explain(result: Any) -> None:
        if result and result.success:
            ran.add(result.info.raw_cell.strip())
        error = getattr(result, "error_in_exec", None)
        name = getattr(error, "name", None) if isinstance(error, NameError) else None
        if "%%diagnose` not found" in str(error):
            name = "autograd_pitfalls"
        if not name:
            return
        try:
            cells = json.loads(Path(os.environ["JPY_SESSION_NAME"]).read_bytes())["cells"]
            position = [cell.get("id") for cell in cells].index(result.info.cell_id)
        except (OSError, ValueError, LookupError):  # a notebook or a cell that is not saved yet
            return
        above = {"".join(c["source"]).strip() for c in cells[:position] if c["cell_type"] == "code"}
        if any(re.search(rf"\b{name}\b", source) for source in above - ran):
            from IPython.display import Markdown, display

            advice = (
                f"**`{name}` comes from a cell above, which this kernel has not run to its end.** "
                "A notebook keeps its outputs when you leave it, but not its variables. Choose "
                "**Run ▸ Run All Cells**. Your edits and your progress stay as they are."
            )
            display(Markdown(advice))

    if shell:
        shell.events.register("post_run_cell", explain)


_watch_for_skipped_cells()
del _watch_for_skipped_cells
