"""The records: a run holds episodes, and an episode holds traces."""

from .amendment import Amendment
from .base import Record, Values, explain
from .episode import PLACEMENT, Artifact, Episode
from .event import Event, Sent
from .fields import fields_of, flatten, value_number, value_text
from .images import RASTER_TYPES, REFERENCE, extract_images, image_reference, inline_images, raster_type
from .message_tree import MessageTree, link
from .messages import NO_PARENT, Message, ToolCall, part_text
from .provenance import Agent, Env, Kind, RunRef
from .reported import Reported, reported_by_source
from .review import CORRECTED_REWARD, Entry, Exclusion, Label
from .run import BraintrustLink, Ending, Run, Status, model_fields, tag_values, with_models
from .scores import LONE_REWARD, Scores, weighted_sum
from .scoring import EXTRACTING, EXTRACTOR, SCORER_WARNINGS, Scoring, scorer_warnings, scoring_of
from .secrets import REDACTED, Secrets, holds_stand_in, redacted_settings
from .task import Task, task_hash
from .tool_use import ToolResult, ToolUse, tool_results, tool_uses
from .trace import Call, Failure, TokenContext, Trace
from .trainable import TrainableRule, why_untrainable
from .usage import Usage
