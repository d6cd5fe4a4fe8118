"""Making a training step's noise, and the network's input, on the device that trains.

A loader draws each crop's place, level and ISO, and makes its target. It leaves the rest to the
device: `batches.py` darkens the crop there with `SensorNoise`, and the other files are the torch
forms of the steps from a dark frame to an input. The tests hold each to its NumPy form.
"""
