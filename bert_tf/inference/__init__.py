"""From texts to answers: the predictor, bulk scoring, and the ONNX backend."""
