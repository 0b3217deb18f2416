"""Put measured figures into the manual, between `<!-- name -->` and `<!-- /name -->`."""

import os
import platform
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
REFERENCE_DATA = Path(os.environ.get("BAYES_EST_REFERENCE_DATA", ROOT.parent / "shared" / "data"))


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def publish(page: str, name: str, text: str) -> None:
    path = ROOT / "docs" / page
    before, opening, rest = path.read_text().partition(f"<!-- {name} -->")
    _, closing, after = rest.partition(f"<!-- /{name} -->")
    if not (opening and closing):
        raise SystemExit(f"{path} has no place marked {name}.")
    path.write_text(f"{before}{opening}\n{text}\n{closing}{after}")
    print(text)
