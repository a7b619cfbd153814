"""The families of tables that ebbtide can sweep. Adding one means a file in `presets/`, or a class below."""

from collections.abc import Mapping

from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.layouts.langgraph.threads import LangGraph

from .a2a_rs import A2aRs
from .a2a_sdk import A2aSdk
from .adk import Adk
from .milo import Milo
from .native import Native
from .openai_agents import OpenAiAgents
from .options import LayoutOptions
from .preset import Preset, preset_files

KINDS: Mapping[str, type[LayoutOptions]] = {
    "native": Native,
    "a2a-sdk": A2aSdk,
    "adk": Adk,
    "langgraph": LangGraph,
    "openai-agents": OpenAiAgents,
    "a2a-rs": A2aRs,
    "milo": Milo,
    **dict.fromkeys(preset_files(), Preset),
    "custom": Custom,
}
