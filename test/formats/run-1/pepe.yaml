data:
  strong: { audio: audio/strong, labels: metadata/strong.tsv }
  validation: { audio: audio/validation, labels: metadata/validation.tsv }
embeddings: { mel: { encoder: log-mel, frames: 10 } }
models:
  sed: { embedding: mel, head: bigru, hidden: 2, projection: 2, frameSeconds: 1, maxSteps: 10, learningRate: 0.05,
         batch: { strong: 2 }, selfTrain: 0 }
ensembles: { sample: { members: [sed], choose: psds1, tune: psds1 } }
