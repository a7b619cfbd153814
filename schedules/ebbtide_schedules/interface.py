"""All that the worker may import from this package.

It is not for applications: these names can change in any release.
"""

from . import _approvals as approvals
from . import _failures as failures
from . import _layout_brake as layout_brake
from . import _policy_file as policy_file
from . import _review as brake
from . import _table as windows_table
from . import _timetable as timetable
from ._brake import Cut
from ._in_force import InForce, Origin
from ._layout_brake import Change
from ._policy import Policy, Windows
from ._policy_file import PolicyFile, PolicyInvalid
from ._published import Published
from ._strictest import Strictest
from ._timetable import Claim
from ._watcher import Watcher

__all__ = [
    "Change",
    "Claim",
    "Cut",
    "InForce",
    "Origin",
    "Policy",
    "PolicyFile",
    "PolicyInvalid",
    "Published",
    "Strictest",
    "Watcher",
    "Windows",
    "approvals",
    "brake",
    "failures",
    "layout_brake",
    "policy_file",
    "timetable",
    "windows_table",
]
