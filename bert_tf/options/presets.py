"""Named recipes. Each fills in the training options that the user has left out."""

import dataclasses
import math
from typing import Any


@dataclasses.dataclass(frozen=True)
class Preset:
    learning_rate: float
    bottom_rate_share: float
    epochs: float
    most_epochs: float  # A small data set gets more epochs, toward ENOUGH_STEPS.
    frozen_share: float | None = None  # Of the layers. Even at 0 the embeddings are frozen.
    dropout: float | None = None
    adversarial_size: float = 0.0
    depth: float = 12  # That the rate is for. A deeper encoder diverges sooner, and gets less.

    def values(self, epoch_steps: int, layers: int) -> dict[str, Any]:
        needed = min(math.ceil(ENOUGH_STEPS / epoch_steps), self.most_epochs)
        return {
            "learning_rate": self.learning_rate * min(self.depth / layers, 1),
            "bottom_rate_share": self.bottom_rate_share,
            "num_train_epochs": max(self.epochs, needed),
            "freeze_layers": None if self.frozen_share is None else int(self.frozen_share * layers),
            "dropout": self.dropout,
            "adversarial_size": self.adversarial_size,
        }


ENOUGH_STEPS = 100

PRESETS = {
    "plain": Preset(2e-5, 1.0, epochs=3, most_epochs=3, depth=math.inf),
    "default": Preset(1e-4, 0.15, epochs=2, most_epochs=6, frozen_share=0),
    "fast": Preset(1.5e-4, 0.28, epochs=1, most_epochs=4, frozen_share=0.5, dropout=0),
    "best": Preset(1e-4, 0.15, epochs=3, most_epochs=8, frozen_share=0, adversarial_size=0.08),
}
