"""Finding, downloading and checking the model files of a release."""
