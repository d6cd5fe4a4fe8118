"""python -m benchmarks.fits.blur

Fits the law in `sied_synth/restoration/data/exposure.py`: the Gaussian blur that restores a noisy
photograph best has a sigma of BLUR x noise^BLUR_POWER pixels. Here `noise` is a pixel's sigma over
the frame's mean level.

Each bundled photograph is shot by the simulated camera at several levels, and its best blur is
searched for. A straight line through the logarithms then gives the law. The constants in the
source stay as they are, since trained models depend on them.
"""

import numpy as np
from scipy.optimize import minimize_scalar

import sied_synth as ss
from sied_synth.frames.isp import IspSettings, linear_picture
from sied_synth.restoration.data.exposure import BLUR_COLOUR, BLUR_MONO, BLUR_POWER
from sied_synth.restoration.metrics import blurred, developed, psnr
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance

ISO = 6400
MEAN_ELECTRONS = np.geomspace(0.1, 30, 6)  # the paper's three bands, on the simulated camera
SEARCHED_SIGMAS = 0.3, 100


def best_blur(camera: ss.SimulatedCamera, reflectance: np.ndarray, electrons: float) -> float:
    """The sigma, in pixels, that gives the highest PSNR."""
    light = camera.electrons(reflectance, lux=1, seconds=1, f_number=1)
    frame = camera.capture(light * (electrons / light.mean()), ISO, np.random.default_rng(0))
    white_electrons = electrons / light.mean() * camera.green_e_per_lux_s
    gain = (camera.white_dn - camera.black_dn) / camera.gain_dn_per_e(ISO) / white_electrons
    settings = IspSettings.of(frame)
    sigma_at_white = noise_at(camera, white_electrons)
    noisy = linear_picture(frame.mosaic, settings, gain, sigma_at_white)
    clean_mosaic = camera.black_dn + light * (electrons / light.mean()) * camera.gain_dn_per_e(ISO)
    clean = developed(linear_picture(clean_mosaic, settings, gain, 0))
    search = minimize_scalar(
        lambda log_sigma: -psnr(developed(blurred(noisy, np.exp(log_sigma))), clean),
        bounds=np.log(SEARCHED_SIGMAS),
        options={"xatol": 0.03},
    )
    return float(np.exp(search.x))


def noise_at(camera: ss.SimulatedCamera, electrons: float) -> float:
    """A pixel's sigma over its level."""
    read_e = camera.read_sigma_dn(ISO) / camera.gain_dn_per_e(ISO)
    return float(np.sqrt(electrons + read_e**2) / electrons)


def main() -> None:
    conditions, log_blurs = [], []
    for cfa in "RGGB", "mono":
        # The fixed pattern is removed before a frame is restored, so this camera has none.
        camera = ss.SimulatedCamera(cfa=cfa, shading_e=0, dsnu_e=0, hot_share=0, offset_share=0)
        for photo in bundled_photos():
            reflectance = photo_reflectance(photo, camera)
            for electrons in MEAN_ELECTRONS:
                log_noise = np.log(noise_at(camera, electrons))
                conditions.append([cfa != "mono", cfa == "mono", log_noise])
                log_blurs.append(np.log(best_blur(camera, reflectance, electrons)))
    fit = np.linalg.lstsq(conditions, log_blurs)[0]
    print(f"BLUR_COLOUR: fitted {np.exp(fit[0]):.2f}, in use {BLUR_COLOUR}")
    print(f"BLUR_MONO: fitted {np.exp(fit[1]):.2f}, in use {BLUR_MONO}")
    print(f"BLUR_POWER: fitted {fit[2]:.2f}, in use {BLUR_POWER}")
    scatter = np.exp(np.std(conditions @ fit - log_blurs))
    print(f"Single pictures scatter about the fit by a factor of {scatter:.2f}.")


if __name__ == "__main__":
    main()
