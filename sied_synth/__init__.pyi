from .errors import InputError as InputError
from .frames.dng import write_dng as write_dng
from .frames.frame import Frame as Frame
from .frames.isp import render as render
from .frames.read import read_frame as read_frame
