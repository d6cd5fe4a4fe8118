"""The light network: one denoiser for every camera, and all that lies between it and a picture."""
