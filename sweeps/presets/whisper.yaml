# The most accurate preset: ridge read-outs on Whisper's encoder. Needs the torch extra.
# Each fold's inner loop ranks single blocks and fused windows of blocks, and averages the best.
# docs/accuracy.md says how these settings were chosen.
name: whisper
features:
  - openai/whisper-small
  - openai/whisper-small@30%
  - openai/whisper-small@50%
  - openai/whisper-small@100%
ensemble: 8
models:
  - model: ridge
    C: [3e-4, 1e-3, 3e-3, 1e-2]
