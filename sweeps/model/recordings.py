"""From recordings to the pieces that a model scores, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from features.audio import SAMPLE_RATE, AudioError, SampleHasher, Waveform
from sweeps.model import pieces
from sweeps.model.audio_inputs import Recording
from sweeps.model.pieces import ClipLengths, Spans

# Whether to keep silence around utterances is tried on this many of them. It is kept only where
# that brings their features clearly nearer to the training data's.
TRIED_UTTERANCES, CLEARLY_NEARER = 3, 0.8


@dataclass
class Cutter:
    """Yields the pieces of recordings, and notes where each is from.

    `distance` tells how far some waveforms are from the training data. Unless `at_every_pause`,
    a recording that is no longer than the training clips is one piece.
    """

    lengths: ClipLengths
    distance: Callable[[Sequence[Waveform]], float]
    at_every_pause: bool
    skip_bad: bool
    places: list[tuple[int, float, float]] = field(default_factory=list)
    """For each piece so far: the number of its recording, and its start and end in seconds."""
    seconds: dict[int, float] = field(default_factory=dict)
    digests: dict[int, str] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)

    def waveforms(self, recordings: Sequence[Recording]) -> Iterator[Waveform]:
        for row, recording in enumerate(recordings):
            try:
                hasher = SampleHasher()
                spans, n_samples, waveforms = self._cut(recording, hasher)
                if self.faults and not self.skip_bad:  # Only the other faults are still of use.
                    continue
                self.seconds[row] = n_samples / SAMPLE_RATE
                self.digests[row] = hasher.get_digest()
                for (start, end), waveform in zip(spans / SAMPLE_RATE, waveforms, strict=True):
                    self.places.append((row, start, end))
                    yield waveform
            except AudioError as error:
                self.faults[row] = f"{recording.name}: {error.reason}"

    def _cut(
        self, recording: Recording, hasher: SampleHasher
    ) -> tuple[Spans, int, Iterable[Waveform]]:
        blocks, head, n_samples = iter(recording.blocks(hasher=hasher)), [], 0
        for block in blocks:
            head.append(block)
            if (n_samples := n_samples + len(block)) > self.lengths.longest * SAMPLE_RATE:
                break
        else:
            if not self.at_every_pause:
                return np.array([[0, n_samples]]), n_samples, [np.concatenate(head)]
        levels, n_samples = pieces.frame_levels(chain(head, blocks))
        spans = pieces.split_long(pieces.find_utterances(levels, n_samples), levels, self.lengths)
        return (
            spans,
            n_samples,
            pieces.cut(recording.blocks(), self._heard(recording, spans, n_samples)),
        )

    def _heard(self, recording: Recording, bare: Spans, n_samples: int) -> Spans:
        """Some corpora leave a second of silence around each clip, and their models expect it."""
        wide = pieces.with_silence(bare, self.lengths, n_samples)
        tried = np.flatnonzero((wide != bare).any(axis=1))[:TRIED_UTTERANCES]
        if not tried.size:
            return bare
        with_it, without = (
            self.distance(list(pieces.cut(recording.blocks(), spans[tried])))
            for spans in (wide, bare)
        )
        return wide if with_it < CLEARLY_NEARER * without else bare
