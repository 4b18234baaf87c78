"""Which curves and heat map a corpus's results get."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from elm_core.families import family_for
from sweeps.report import figures
from sweeps.report.content import Block, Figure, Folded, heading_of
from sweeps.results import CorpusResults
from sweeps.results.estimates import grouped
from sweeps.spec.config import Config

# The best ones are drawn. results.csv and MLflow have every curve.
MAX_PANELS, MAX_LINES = 4, 6
Name = Callable[[Config], str]


class Curves:
    """The figures of one metric over a corpus's grid."""

    def __init__(self, corpus: CorpusResults, metric: str) -> None:
        self.corpus, self.heading = corpus, heading_of(corpus.target, metric)
        column = list(corpus.target.metrics).index(metric)
        unit = 100 if corpus.target.in_percent else 1
        self._repeats = {c: unit * corpus.ledger.metrics(c)[:, column] for c in corpus.configs}
        self._scores = {config: float(own.mean()) for config, own in self._repeats.items()}

    def blocks(self, winner: Config | None) -> list[Block]:
        """The overview, or else the first figure, stands open, and the others are folded."""
        found = [*self.overview(), *self.by_family(winner), *self.heat_map()]
        return [*found[:1], *[Folded("More curves", found[1:])] * bool(found[1:])]

    def line(self, label: str, configs: Sequence[Config]) -> figures.Line:
        """Against n_h, or against C for a model without hidden layers."""
        repeats = [self._repeats[config] for config in configs]
        return figures.Line(
            label,
            np.array([config.n_h or config.C for config in configs], float),
            np.array([self._scores[config] for config in configs]),
            np.array([own.std(ddof=1) if len(own) > 1 else 0 for own in repeats]),
        )

    def figure(
        self, name: str, subject: str, panels: Sequence[figures.Panel], has_units: bool = True
    ) -> Figure:
        caption = f"{subject}. These are scores on the test folds, so their peaks are optimistic."
        if any(line.deviations.any() for panel in panels for line in panel.lines):
            caption += " Bands are one standard deviation over repeats."
        n_train = self.corpus.n_train if has_units else None
        if has_units:
            caption += f" A fold trains on N_train = {n_train:.0f} utterances on average."
        axis = "hidden units n_h" if has_units else "C"
        draw = partial(figures.draw_curves, panels=panels, x_label=axis, n_train=n_train)
        return Figure(name, caption, draw, figures.curves_size(panels))

    def overview(self) -> list[Figure]:
        """One line for each family: its best score at each width, or a level if it has none."""
        lines = []
        informed = (c for c in self._scores if not family_for(c.model).is_floor)
        for configs in self._best_first(grouped(informed, lambda config: config.model)):
            model = configs[0].model
            if configs[0].widths:
                by_width = grouped(sorted(configs, key=lambda c: c.n_h or 0), lambda c: c.n_h)
                lines.append(self.line(model, list(map(self._best, by_width))))
            else:
                level = np.array([self._scores[self._best(configs)]])
                lines.append(figures.Line(f"{model} (no n_h)", np.empty(0), level, np.zeros(1)))
        lines = sorted(lines, key=lambda line: not len(line.x))[: figures.MAX_LINES]
        if not any(len(line.x) > 1 for line in lines):
            return []
        subject = "Each family at its best other settings, against hidden units"
        return [self.figure("curves", subject, [figures.Panel("", self.heading, lines)])]

    def by_family(self, winner: Config | None) -> list[Figure]:
        """Those with hidden layers against n_h, and a winner without them against C."""
        found = []
        for configs in self._best_first(grouped(self._scores, lambda config: config.model)):
            model, has_units = configs[0].model, bool(configs[0].widths)
            if not has_units and (winner is None or model != winner.model):
                continue
            panels = self._width_panels(configs) if has_units else self._C_panels(configs)
            panels.sort(key=lambda panel: -max(line.means.max() for line in panel.lines))
            subject = f"{model} against {'hidden units' if has_units else 'C'}"
            if len(panels) > MAX_PANELS:
                subject += f", the best {MAX_PANELS} of {len(panels)} panels"
            if any(len(panel.lines) == MAX_LINES for panel in panels):
                subject += f", with at most the best {MAX_LINES} lines in a panel"
            if panels:
                found.append(
                    self.figure(f"curves-{model}", subject, panels[:MAX_PANELS], has_units)
                )
        return found

    def heat_map(self) -> list[Figure]:
        """For the best set of configurations that varies both C and n_h."""
        for configs in self._best_first(grouped(self._scores, _without_C)):
            C = sorted({config.C for config in configs if config.C})
            widths = sorted({config.n_h for config in configs if config.n_h})
            if len(C) > 1 and len(widths) > 1:
                scores = np.full((len(C), len(widths)), np.nan)
                for config in configs:
                    cell = C.index(config.C or 0), widths.index(config.n_h or 0)
                    scores[cell] = self._scores[config]
                draw = partial(
                    figures.draw_heat_map,
                    scores=scores,
                    C=C,
                    widths=widths,
                    score_name=self.heading,
                )
                caption = (
                    f"{_without_C(configs[0]).label} on {configs[0].features}, by C and n_h. The "
                    "cross marks the best score, which is optimistic."
                )
                return [Figure("heat-map", caption, draw, (figures.WIDTH, 2.4))]
        return []

    def _width_panels(self, configs: list[Config]) -> list[figures.Panel]:
        """A line per C or, where C is fixed, per activation.

        Networks whose layers differ in width get a line per choice of the lower layers.
        """
        one_C = len({config.C for config in configs}) == 1

        def setting(config: Config) -> str:
            return str(config.params.get("activation", config.model)) if one_C else _C_of(config)

        def title(config: Config) -> str:
            shared = config.curve.replace(activation=None) if one_C else _without_C(config)
            return f"{shared.label}, {config.features}"

        def lower_layers(config: Config) -> str:
            return " x ".join([*map(str, config.widths[:-1]), "n_h"])

        def stack_title(config: Config) -> str:
            return f"{config.replace(widths=(0,) * config.layers).label}, {config.features}"

        even = [config for config in configs if len(set(config.widths)) == 1]
        lower = {config.widths[:-1] for config in configs if len(set(config.widths)) > 1}
        stacks = [config for config in configs if config.widths[:-1] in lower]
        return self._panels(even, title, setting) + self._panels(stacks, stack_title, lower_layers)

    def _C_panels(self, configs: list[Config]) -> list[figures.Panel]:
        """One panel, whose lines are named by what tells them apart."""
        words = {c: [*c.design.label.split(), c.features] for c in configs if c.C is not None}
        shared = set.intersection(*map(set, words.values())) if words else set()

        def title(config: Config) -> str:
            return " ".join(word for word in words[config] if word in shared)

        def label(config: Config) -> str:
            return " ".join(word for word in words[config] if word not in shared) or config.model

        return self._panels(list(words), title, label)

    def _panels(self, configs: list[Config], title: Name, label: Name) -> list[figures.Panel]:
        panels = []
        for members in grouped(configs, title):
            groups = grouped(sorted(members, key=lambda config: config.C or 0), label)
            if any(len(points) > 1 for points in groups):
                best = self._best_first(groups)[:MAX_LINES]
                lines = [self.line(label(points[0]), points) for points in groups if points in best]
                panels.append(figures.Panel(title(members[0]), self.heading, lines))
        return panels

    def _best(self, configs: list[Config]) -> Config:
        return max(configs, key=self._scores.__getitem__)

    def _best_first(self, groups: list[list[Config]]) -> list[list[Config]]:
        return sorted(groups, key=lambda group: -self._scores[self._best(group)])


def _without_C(config: Config) -> Config:
    return config.curve.replace(C=None)


def _C_of(config: Config) -> str:
    return f"C = {config.C:g}"
