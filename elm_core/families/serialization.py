"""Validation of the index arrays in a deserialized scikit-learn estimator.

skops checks the types in a file but not their contents. scikit-learn's compiled code follows node
indices without bounds checks, so an invalid index reads out of bounds or loops forever.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elm_core.families.base import NotSavable

# The value of `Tree.children_left` at a leaf.
_TREE_LEAF = -1
# A categorical split holds one bit for each of 256 categories, in 32-bit words.
_BITSET_WORDS = 8


def check_node_indices(estimator: Any) -> None:
    """Raise NotSavable if a tree or support vector in `estimator` has an invalid index."""
    for component, n_features in _iterate_components(estimator):
        type_name = type(component).__name__
        if check := _CHECKS.get(type_name):
            try:
                check(component, n_features)
            except (ValueError, TypeError, AttributeError, IndexError) as error:
                raise NotSavable(
                    f"its {type_name} is damaged ({error}). Copy the model again, or delete it "
                    "and run its sweep again"
                ) from None


def _iterate_components(estimator: Any) -> Iterator[tuple[Any, int]]:
    """Yield each reachable object with the `n_features_in_` of the nearest estimator above it."""
    stack, visited = [(estimator, 0)], set()
    while stack:
        component, n_features = stack.pop()
        if (id(component), n_features) in visited:
            continue
        visited.add((id(component), n_features))
        yield component, n_features
        n_features = getattr(component, "__dict__", {}).get("n_features_in_", n_features)
        stack += [(child, n_features) for child in _get_children(component)]


def _get_children(component: Any) -> Iterable[Any]:
    if isinstance(component, dict):
        return component.values()
    if isinstance(component, list | tuple | set):
        return component
    if isinstance(component, np.ndarray):
        return component.flat if component.dtype == object else ()
    # Classes and functions hold no fitted state.
    return () if callable(component) else getattr(component, "__dict__", {}).values()


def _check_range(name: str, indices: NDArray[Any], start: Any, stop: int) -> None:
    """`start` is a scalar, or one lower bound for each index."""
    if len(invalid := indices[(indices < start) | (indices >= stop)]):
        raise ValueError(f"{name} {invalid[0]} is out of range")


def _check_splits(
    is_split: NDArray[np.bool_],
    left: NDArray[Any],
    right: NDArray[Any],
    features: NDArray[Any],
    n_features: int,
) -> None:
    """scikit-learn stores children after their parent, which rules out cycles."""
    if not len(is_split):
        raise ValueError("it has no nodes")
    parents = np.flatnonzero(is_split)
    for children in (left, right):
        _check_range("child index", children[parents], parents + 1, len(is_split))
    _check_range("feature index", features[parents], 0, n_features)


def _check_decision_tree(tree: Any, n_features: int) -> None:
    # The array attributes below are views of `node_count` nodes, of which `capacity` exist.
    if tree.node_count != tree.capacity:
        raise ValueError(f"node_count is {tree.node_count}, but it has {tree.capacity} nodes")
    left, right = tree.children_left, tree.children_right
    _check_splits(left != _TREE_LEAF, left, right, tree.feature, n_features)


def _check_tree_predictor(predictor: Any, n_features: int) -> None:
    nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
    is_split = nodes["is_leaf"] == 0
    _check_splits(is_split, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
    is_categorical = is_split & (nodes["is_categorical"] != 0)
    _check_range("bitset index", nodes["bitset_idx"][is_categorical], 0, len(bitsets))
    if bitsets.shape[1] != _BITSET_WORDS:
        raise ValueError(f"its category bitsets have shape {bitsets.shape}")


def _check_neighbor_tree(tree: Any, _n_features: int) -> None:
    """The children of node i are nodes 2i + 1 and 2i + 2. Queries check their own width."""
    data, sample_indices, nodes, bounds = tree.get_arrays()
    if not len(nodes):
        raise ValueError("it has no nodes")
    # A KDTree stores each node's lower and upper corner, and a BallTree its centroid.
    expected_shape = (2 if type(tree).__name__ == "KDTree" else 1, len(nodes), data.shape[1])
    if bounds.shape != expected_shape:
        raise ValueError(f"its node bounds have shape {bounds.shape}, not {expected_shape}")
    if not np.array_equal(np.sort(sample_indices), np.arange(len(data))):
        raise ValueError(f"its sample indices are not a permutation of {len(data)} rows")
    _check_range("start index", nodes["idx_start"], 0, len(data) + 1)
    _check_range("end index", nodes["idx_end"], nodes["idx_start"], len(data) + 1)
    _check_range("child index", 2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, 0, len(nodes))


def _check_support_vectors(machine: Any, _n_features: int) -> None:
    """With a precomputed kernel, libsvm uses `support_` as column indices of the input."""
    if hasattr(machine, "support_"):  # A meta-estimator also keeps its unfitted template.
        _check_range("support vector index", machine.support_, 0, machine.shape_fit_[0])


# By class name, as scikit-learn exports neither Tree nor TreePredictor from a public module.
_CHECKS: dict[str, Callable[[Any, int], None]] = {
    "Tree": _check_decision_tree,
    "TreePredictor": _check_tree_predictor,
    "KDTree": _check_neighbor_tree,
    "BallTree": _check_neighbor_tree,
    **dict.fromkeys(("SVC", "SVR", "NuSVC", "NuSVR"), _check_support_vectors),
}
