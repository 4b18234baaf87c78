"""Feature sets by name: what turns a waveform into one vector."""

import difflib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from features.errors import InputError
from features.recipes import embeddings, functions
from features.recipes.base import Concatenation, Recipe, parts_of
from features.recipes.functions import Function, name_functions
from features.recipes.smile_config import SmileConfig, read_config
from features.recipes.smile_sets import PACKAGE_SETS, SmileRecipe, built_in, built_in_file

__all__ = [
    "Concatenation",
    "Recipe",
    "built_in_file",
    "expand",
    "get_precisions",
    "name_functions",
    "parts_of",
    "precision_notes",
    "recipe_for",
    "recipe_from_state",
    "recipe_state",
    "window_blocks",
]

STATE_FORMAT = 1


def recipe_for(name: str) -> Recipe:
    """The recipe of a set, a configuration file, an encoder, a function, or several joined by `+`.

    A function's module is imported, so the name must come from the user's own spec or command.
    """
    if len(parts := _split(name)) > 1:
        return Concatenation(tuple(map(recipe_for, parts)))
    if recipe := built_in(name):
        return recipe
    if (path := Path(name).expanduser()).is_file():
        return SmileRecipe(name, read_config(path))
    if name.lower().endswith(".conf"):
        raise InputError(f"There is no openSMILE configuration at {path.absolute()}.")
    if embeddings.is_encoder(name):
        return embeddings.recipe(name)
    if functions.is_function(name):
        return functions.recipe(name)
    known = ["openear", *PACKAGE_SETS]
    close = difflib.get_close_matches(name.lower(), known, n=1)
    raise InputError(
        f"Unknown features '{name}'.{f' Did you mean {close[0]}?' if close else ''} Use one of "
        f"{', '.join(known)}, an openSMILE configuration file, an encoder or module:function, "
        "or join them with +."
    )


def expand(name: str) -> list[str]:
    """The axis values that a name stands for: itself, or an encoder's blocks or windows."""
    if len(parts := _split(name)) > 1:
        return ["+".join(choice) for choice in itertools.product(*map(expand, parts))]
    if built_in_file(name) or Path(name).expanduser().is_file():
        return [name]
    return embeddings.expand(name) if embeddings.is_encoder(name) else [name]


def window_blocks(name: str) -> list[str]:
    """The blocks of an encoder's window. Any other recipe is its own only part."""
    is_encoder = isinstance(recipe_for(name), embeddings.EncoderRecipe)
    return embeddings.blocks(name) if is_encoder else [name]


def get_precisions(*feature_names: str) -> dict[str, str]:
    """Map each encoder among the features to the precision of its matrix products."""
    return {
        part.model: part.precision
        for name in feature_names
        for part in parts_of(recipe_for(name))
        if isinstance(part, embeddings.EncoderRecipe)
    }


def precision_notes(*names: str) -> list[str]:
    """For each encoder among the features, a sentence that says in what precision it runs."""
    return [f"{model} runs in {precision}." for model, precision in get_precisions(*names).items()]


def recipe_state(recipe: Recipe) -> dict[str, Any]:
    """JSON from which `recipe_from_state` makes the recipe again, on any machine."""
    state: dict[str, Any] = {"format": STATE_FORMAT, "name": recipe.name, "key": recipe.key}
    if isinstance(recipe, Concatenation):
        state["parts"] = [recipe_state(part) for part in recipe.parts]
    elif isinstance(recipe, embeddings.EncoderRecipe):
        state["name"] = embeddings.absolute(recipe.name)
        state |= {"precision": recipe.precision, "weights": recipe.checkpoint.weights}
    elif isinstance(recipe, functions.FunctionRecipe):
        state["function"] = {"width": len(recipe.names)}
    elif isinstance(recipe, SmileRecipe) and not built_in_file(recipe.name):
        state["config"] = recipe.config._asdict()
    return state


def recipe_from_state(
    state: Mapping[str, Any], function: Function | Mapping[str, Function] | None = None
) -> Recipe:
    """A saved recipe. It may come from anyone, so nothing that it names is imported or run.

    A recipe that was a user's function extracts only if `function` is that function, or maps the
    recipe's name to it. Without one it still names its columns, so that a table can stand in.
    """
    recipe: Recipe
    name = state["name"]
    if "parts" in state:
        recipe = Concatenation(tuple(recipe_from_state(part, function) for part in state["parts"]))
    elif "function" in state:
        given = function.get(name) if isinstance(function, Mapping) else function
        recipe = functions.restored(name, state["key"], state["function"]["width"], given)
    elif "config" in state:
        recipe = SmileRecipe(name, SmileConfig(**state["config"]))
    else:
        # A state without a precision was saved when all encoders ran in float32.
        precision = state.get("precision", "float32")
        recipe = built_in(name) or embeddings.recipe(name, precision, state.get("weights"))
    if recipe.key != state["key"]:
        raise InputError(
            f"The features '{recipe.name}' are not computed here as they were when this model was "
            "saved. Install the versions that made it, or run its sweep again."
        )
    return recipe


def _split(name: str) -> list[str]:
    if Path(name).expanduser().exists():
        return [name]
    return [part.strip() for part in name.split("+")]
