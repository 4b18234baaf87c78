"""What a reader must know beside a score."""

from collections.abc import Iterable

from sweeps.results.facts import CorpusFacts
from sweeps.spec.config import Config


def caveats(corpus: CorpusFacts) -> list[str]:
    """Why these scores say nothing about new, real speakers."""
    found = ["synthetic speech"] if corpus.synthetic else []
    if not corpus.speakers_known:
        return [*found, "speaker independence unknown"]
    return [*found, "speaker-dependent"] if corpus.speaker_dependent else found


def edge_advice(configs: Iterable[Config], winner: Config) -> list[str]:
    """A sentence for each swept axis on whose edge the winner lies, with the range to try next."""
    same_model = [config for config in configs if config.model == winner.model]
    peers = [c for c in same_model if (c.features, c.layers) == (winner.features, winner.layers)]
    advice = []

    def check(axis: str, value: float | None, tried: list[float | None], factor: float) -> None:
        values = {other for other in tried if other is not None}
        if value is None or len(values) < 2 or min(values) < value < max(values):
            return
        side, end = (
            ("largest", value * factor) if value == max(values) else ("smallest", value / factor)
        )
        if isinstance(value, int):
            end = max(1, round(end))
        if end != value:
            low, high = (f"{v:{'d' if isinstance(v, int) else 'g'}}" for v in sorted([value, end]))
            advice.append(
                f"The winner has the {side} {axis} tried. Try {axis} from {low} to {high}."
            )

    for name, value in winner.params.items():
        tried = [config.params.get(name) for config in peers]
        if all(type(other) in (int, float, type(None)) for other in tried):
            check(name, value, tried, 100 if name.endswith("C") else 4)
    if winner.layers > 1:
        check("layers", winner.layers, [config.layers for config in same_model], 1.5)
    tied = all(len(set(config.widths)) == 1 for config in peers)
    for layer, width in enumerate(winner.widths[:1] if tied else winner.widths):
        axis = "n_h" if tied else f"n_h of layer {layer + 1}"
        check(axis, width, [config.widths[layer] for config in peers], 4)
    return advice
