# Glüge, Böck and Ott (2017), on whichever of EMO-DB, eNTERFACE and SmartKom you give.
# docs/gluege2017.md has the results and every deviation from the paper.
name: gluege2017
paper: gluege2017
corpus_defaults:
  emodb: {subset: natural}
features: openear
normalisation: speaker
folds: loso
speaker_blocks: each
metric: wa
prior_correction: none
repeats: 10
models:
  # Table 2, two layers. The paper's grid has `to: 5000, step: 100`, and ten repeats.
  - model: elm-ae
    only: emodb
    activation: tanh
    C: 100
    n_h: [[{from: 1000, to: 4000, step: 1500}, {from: 1000, to: 4000, step: 1500}]]
    repeats: 3
  - {model: elm-ae, only: emodb, activation: tanh, C: 100, n_h: [[4000, 4000]]}

  # Figure 2, and its extension past the published best width, 4100.
  - model: elm-ae
    only: emodb
    activation: [sigmoid, tanh]
    C: [10, 100, 1e3, 1e4, 1e5, 1e6]
    n_h: {from: 50, to: 3000, step: 50}
  - {model: elm-ae, only: emodb, activation: tanh, C: 100, n_h: {from: 3200, to: 5000, step: 300}}

  # Not in the paper: the same curve, regularised, to show where its dip comes from.
  - {model: elm-ae, only: emodb, activation: tanh, C: 1e-3, n_h: {from: 50, to: 3000, step: 50}}

  # Table 2, random weights.
  - model: elm
    only: emodb
    activation: tanh
    C: 100
    n_h: [500, 1000, 2000, 5000, {from: 10000, to: 70000, step: 10000}]

  # Figure 3, for eNTERFACE. A corpus that the paper lacks gets this grid too.
  - {model: elm-ae, activation: tanh, C: 100, n_h: {from: 1000, to: 3000, step: 250}, repeats: 1}

  # Figure 4.
  - model: elm-ae
    only: smartkom
    activation: tanh
    C: 100
    n_h:
      - {from: 50, to: 500, step: 50}
      - {from: 750, to: 3000, step: 250}
      - {from: 3500, to: 7000, step: 500}
    repeats: 1

  # Table 3. GerDA needs the torch extra.
  - {model: svm, C: 1, degree: 1}
  - {model: gerda, repeats: 3}
  - {model: majority}
