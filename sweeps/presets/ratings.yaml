# For corpora with `targets`. A small gain keeps an ELM's units off their flat ends, which matters
# more for ratings than for classes.
name: ratings
repeats: 1
models:
  - model: elm
    gain: [0.03, 0.1, 0.3, 1]
    C: [1e-3, 1e-2, 0.1, 1]
    n_h: 1500
  - model: kelm
    gamma: [0.25, 1]
    C: [0.1, 1, 10]
  - model: ridge
    C: [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]
  - model: majority
