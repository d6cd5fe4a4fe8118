"""python -m benchmarks.readme_picture: draws docs/ready.jpg, the README's picture."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import sied_synth as ss
from sied_synth.frames.colour import linear_from_srgb

ELECTRONS, ISO = 1.5, 6400
_SHOWN = np.s_[10:330, 150:450]  # pixel for pixel, since shrinking would hide the noise
_CAPTION_HEIGHT = 26


def main() -> None:
    photo, camera = data.coffee(), ss.SimulatedCamera(600, 400)
    light = camera.electrons(linear_from_srgb(photo / 255), 1, 1, 1)
    dark = camera.capture(light * (ELECTRONS / light.mean()), ISO, np.random.default_rng(0))
    white_e = camera.electrons(np.ones(photo.shape), 1, 1, 1).max() * ELECTRONS / light.mean()
    white_dn = round(camera.black_dn + white_e * camera.gain_dn_per_e(ISO))
    panels = {
        "Dark frame, brightened": ss.render(replace(dark, white_dn=white_dn)),
        "sied-synth restore": ss.restore(dark, "ready"),
        "The scene": photo,
    }
    strip = np.hstack([each[_SHOWN] for each in panels.values()])
    picture = Image.fromarray(np.pad(strip, ((_CAPTION_HEIGHT, 0), (0, 0), (0, 0))))
    for index, caption in enumerate(panels):
        middle = picture.width * (index + 0.5) / len(panels), _CAPTION_HEIGHT / 2
        ImageDraw.Draw(picture).text(middle, caption, font=ImageFont.load_default(16), anchor="mm")
    picture.save("docs/ready.jpg", quality=82)


if __name__ == "__main__":
    main()
