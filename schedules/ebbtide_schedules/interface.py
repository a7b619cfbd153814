"""All that the worker may import from this package.

It is not for applications: these names can change in any release.
"""

from . import _brake as brake
from . import _failures as failures
from . import _layout_brake as layout_brake
from . import _policy_file as policy_file
from . import _timetable as timetable
from ._brake import Cut
from ._layout_brake import Change
from ._policy import Policy, Windows
from ._policy_file import PolicyFile, PolicyInvalid
from ._published import Published, Watcher
from ._timetable import Claim

__all__ = [
    "Change",
    "Claim",
    "Cut",
    "Policy",
    "PolicyFile",
    "PolicyInvalid",
    "Published",
    "Watcher",
    "Windows",
    "brake",
    "failures",
    "layout_brake",
    "policy_file",
    "timetable",
]
