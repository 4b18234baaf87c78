# Every system of Guo et al. 2018, Tables 1 and 2. Needs the torch extra.
# The folds split utterances and not speakers, so the scores are speaker-dependent.
# For speaker-independent ones, add --set folds=loso.
name: guo2018
paper: guo2018
folds: {kind: stratified, k: 10}
normalisation: train
metric: f1_pooled
prior_correction: none
repeats: 10
models:
  - model: elm
    features: [is09-segments, dnn, cnn, cnn+bottleneck]
    activation: sigmoid
    n_h: 2100
    C: 1
  - model: elm
    features: bottleneck
    activation: sigmoid
    n_h: 2100
    C: 10
  - model: argmax
    features: [cnn-blstm, cnn+bottleneck-blstm]
