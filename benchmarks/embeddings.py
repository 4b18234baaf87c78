"""CPU time of Whisper embeddings on one thread: ours against the stock padded pipeline.

python benchmarks/embeddings.py CORPUS [--model NAME] [--files N]
"""

import time
from collections.abc import Callable

import numpy as np
import torch
import transformers

from features.audio import SAMPLE_RATE, Waveform
from features.command import run
from features.corpus.source import CorpusSource
from features.loading import load_corpus
from features.recipes import embeddings


def stock_pipeline(model: str) -> Callable[[Waveform], object]:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
    encoder = transformers.AutoModel.from_pretrained(model, dtype=torch.float32).encoder

    @torch.inference_mode()
    def extract(waveform: Waveform) -> object:
        inputs = extractor(waveform, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        frames = torch.cat(encoder(**inputs, output_hidden_states=True).hidden_states)
        return torch.std_mean(frames[:, : len(waveform) // 320], dim=1)

    return extract


def cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main(corpus: str, model: str = "openai/whisper-small", files: int = 32) -> None:
    """Time each on files spread evenly over the corpus. The stock one gets three of them."""
    torch.set_num_threads(1)
    loaded = load_corpus("corpus", CorpusSource(path=corpus))
    waveforms = list(loaded.waveforms(np.linspace(0, len(loaded.rows) - 1, files, dtype=int)))
    mean_length = np.mean(list(map(len, waveforms))) / SAMPLE_RATE
    print(f"{model}, {files} files of {mean_length:.1f} s on average, CPU seconds per file")
    for precision in embeddings.RATES:
        recipe = embeddings.recipe(model, precision)
        recipe.extract(waveforms[:1])  # This loads the model.
        print(f"elm-sweeps in {precision}: {cpu_seconds(recipe.extract, waveforms) / files:.3f}")
    # Padding makes every file cost the same.
    stock = stock_pipeline(model)
    print(f"stock: {min(cpu_seconds(stock, waveform) for waveform in waveforms[:3]):.3f}")


if __name__ == "__main__":
    run(main)
