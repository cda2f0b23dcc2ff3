"""`MODEL_CARDS.md` and the bundled cards, as `make cards` writes them."""

from pathlib import Path

from option_zoo.storage.card import card_of, scores_section
from option_zoo.storage.folder import CARD, read_config
from option_zoo.storage.markdown import text
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import bundled


def generated_files(root: Path) -> dict[Path, str]:
    """What the cards and the catalogue in the checkout at `root` should hold."""
    files = {}
    parts = ["# Model cards", "Generated from the checkpoints' own files by `make cards`."]
    for name, versions in bundled().items():
        for version, folder in sorted(versions.items(), reverse=True):
            config, card = read_config(folder), f"checkpoints/{name}/v{version}/{CARD}"
            files[root / card] = card_of(folder, f"{name}@v{version}")
            parts += [
                f"## {name}@v{version}",
                f"{text(config.description)} [The full card]({card}) says what each option does, "
                "how it was trained and where it fails.",
                scores_section(config, read_results(folder, config)),
            ]
    return {**files, root / "MODEL_CARDS.md": "\n\n".join(parts) + "\n"}
