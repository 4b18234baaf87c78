"""From audio to the raw features of a saved model. Nothing that the state names is imported."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from features.audio import Waveform
from features.recipes import recipe_from_state
from features.recipes.base import Concatenation, Recipe, extract_together
from features.representation.matrices import Matrix


@dataclass(frozen=True)
class FrontEnd:
    """`from_waveforms` is None for features that came as a table, and the columns' `names` are
    None for learned ones. One that is not `portable` must run in this process."""

    names: Sequence[str] | None
    from_waveforms: Callable[[Sequence[Waveform]], Matrix] | None = None
    gpu: bool = False
    memory: float = 0
    portable: bool = True
    recipe: Recipe | None = None

    @property
    def columns(self) -> list[str] | None:
        """The features that must be given, if it cannot compute them."""
        return None if self.from_waveforms else list(self.names or ())


def front_end(
    state: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    n_outputs: int,
    function: Any = None,
) -> FrontEnd:
    """For the state and arrays of a `Saved`. `function` is as in `recipe_from_state`."""
    if "columns" in state:
        return FrontEnd(state["columns"])
    if "learned" in state:
        from features.recipes.learned import Training
        from features.recipes.learned.front_end import front_end_rows

        name, training = state["learned"], Training(**state["training"])
        return FrontEnd(
            None, lambda audio: front_end_rows(name, arrays, audio, training, n_outputs), gpu=True
        )
    recipes = [part["recipe"] for part in state.get("fused", [state]) if "recipe" in part]
    if len(recipes) < len(state.get("fused", [state])):
        parts = [front_end(part, arrays, n_outputs, function) for part in state["fused"]]
        return FrontEnd([column for part in parts for column in part.names or ()])
    if len(recipes) == 1:
        recipe = recipe_from_state(recipes[0], function)
    else:
        recipe = Concatenation(tuple(recipe_from_state(part, function) for part in recipes))
    needs = recipe.gpu, recipe.memory, recipe.portable
    return FrontEnd(recipe.names, recipe.extract, *needs, recipe)


def vectors_of(front_ends: Sequence[FrontEnd], waveforms: Sequence[Waveform]) -> list[Matrix]:
    """Each front end's vectors. An ensemble's members share one pass through their encoder."""
    shared = iter(extract_together([each.recipe for each in front_ends if each.recipe], waveforms))
    return [
        next(shared) if each.recipe else each.from_waveforms(waveforms)  # type: ignore[misc]
        for each in front_ends
    ]
