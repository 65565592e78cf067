from loco.errors import *
