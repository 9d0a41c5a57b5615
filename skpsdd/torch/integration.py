"""A WeightedModel whose parameters come from a network."""

from functools import reduce
from typing import Any

import torch

from skpsdd.torch.bridge import to_array, with_slopes
from skpsdd.wmi.model import WeightedModel
from skpsdd.wmi.rows import probabilities


def probability(model: WeightedModel, event: str, /, **parameters: Any) -> torch.Tensor:
    """Compute the probability of an event, with a value of some parameters for each row.

    It has the answers of :meth:`~skpsdd.WeightedModel.probability` and the first derivatives of
    :meth:`~skpsdd.WeightedModel.gradient`. Where those take draws, all rows share them, and a
    derivative agrees within its error. A row whose event is rare then takes a call of its own.

    Parameters
    ----------
    model : WeightedModel
        The variables, and the values of the other parameters.
    event : str
        A Boolean formula.
    **parameters : Tensor or float
        By name. They broadcast with each other.

    Returns
    -------
    Tensor
        Of their common shape.

    Examples
    --------
    >>> import torch
    >>> from skpsdd import WeightedModel
    >>> from skpsdd.torch import probability
    >>> model = WeightedModel({"t": "normal(mu, 5)"}, {"mu": 20})
    >>> probability(model, "t > 30", mu=torch.tensor([25.0, 30.0]))
    tensor([0.1587, 0.5000])
    """
    if not isinstance(model, WeightedModel):
        raise TypeError(f"model must be a WeightedModel, not a {type(model).__name__}.")
    if not parameters:
        return torch.tensor(model.probability(event))
    floats = [x for x in parameters.values() if torch.is_tensor(x) and x.is_floating_point()]
    like = floats or [torch.zeros(())]
    dtype = reduce(torch.promote_types, (x.dtype for x in like))
    tensors = (torch.as_tensor(x, dtype=dtype, device=like[0].device) for x in parameters.values())
    inputs = torch.stack(torch.broadcast_tensors(*tensors), dim=-1)
    values = to_array(inputs).reshape(-1, len(parameters))
    chances, slopes = probabilities(model, event, list(parameters), values, inputs.requires_grad)
    return with_slopes(chances.reshape(inputs.shape[:-1]), slopes.reshape(inputs.shape), inputs)
