"""Render a lesson's stored outputs as PNG pages, for looking at: screenshots.py LESSON FOLDER."""

import base64
import shutil
import sys
from html import escape
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

WIDTH, HEIGHT = 1800, 1250


def html_of(output: nbformat.NotebookNode) -> str:
    data = output.get("data", {})
    if "image/svg+xml" in data:
        encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
        return f'<img src="data:image/svg+xml;base64,{encoded}">'
    text = data.get("text/plain") or output.get("text") or output.get("evalue", "")
    return data.get("text/html") or f'<pre style="white-space:pre-wrap">{escape(text)}</pre>'


def main(lesson: Path, folder: Path) -> None:
    blocks = [
        f'<div style="break-inside:avoid;border-top:1px solid #999;padding:4px">'
        f"<small>cell {position}</small><br>{html_of(output)}</div>"
        for position, cell in enumerate(nbformat.read(lesson, as_version=4).cells)
        for output in cell.get("outputs", [])
    ]
    columns = f"columns:{WIDTH // 2}px;column-gap:0;column-fill:auto;height:{HEIGHT}px"
    folder.mkdir(parents=True, exist_ok=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.set_content(f'<body style="margin:0;font:14px sans-serif;{columns}">{"".join(blocks)}')
        for left in range(0, page.evaluate("document.documentElement.scrollWidth"), WIDTH):
            path = folder / f"{lesson.stem}-{left // WIDTH + 1}.png"
            page.screenshot(
                path=path,
                full_page=True,
                clip={"x": left, "y": 0, "width": WIDTH, "height": HEIGHT},
            )
            print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
