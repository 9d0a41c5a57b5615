"""Rules and weighted model integration inside PyTorch, which only this package imports."""

from skpsdd.torch.bernoulli import ConstrainedBernoulli, semantic_loss
from skpsdd.torch.integration import probability

__all__ = ["ConstrainedBernoulli", "probability", "semantic_loss"]
