# All four axes, with C low enough to regularise.
repeats: 3
models:
  - model: elm-ae
    activation: [tanh, sigmoid, relu]
    C: [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 100]
    n_h: [50, 100, 250, 450, 800, 1500, 3000]
    layers: [1, 2]
  - model: elm
    activation: [tanh, sigmoid, relu]
    C: [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 100]
    n_h: [50, 100, 250, 450, 800, 1500, 3000, 10000]
  - model: kelm
    kernel: rbf
    gamma: [0.25, 1]
    C: [1, 10, 100]
  - model: ridge
    C: [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 100]
  - model: svm
  - model: majority
