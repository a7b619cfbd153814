"""What a request handler holds."""

from .conversations import Conversations
from .push import PushConfigs
from .scope import Scope
from .state import State
from .tasks import Tasks


class Tenant:
    """One tenant's data. It reaches no other tenant's and cannot sweep. Threads may share it."""

    def __init__(self, scope: Scope) -> None:
        self.name = scope.tenant
        self.tasks = Tasks(scope)
        self.conversations = Conversations(scope)
        self.state = State(scope)
        self.push_configs = PushConfigs(scope)
