"""The records: a run holds episodes, and an episode holds traces."""

from .amendment import Amendment, without_repeated_rewards
from .artifact_entries import (
    REF_PREFIX,
    AliasEntry,
    ArtifactEntry,
    DeleteEntry,
    LinkEntry,
    Ref,
    SaveEntry,
    artifact_entry,
    live_saves,
    require_alias,
    require_artifact_name,
)
from .base import Fields, Record, Values, explain, in_stored_order, rfc3339, rfc3339_now
from .episode import PLACEMENT, Artifact, Episode, add_null_keys
from .event import Event, Sent
from .fields import fields_of, flatten, value_number, value_text
from .images import RASTER_TYPES, REFERENCE, extract_images, image_reference, inline_images, raster_type
from .links import Evaluated, Link, links_of, rescore_fields
from .markers import MARKER, holds_marker, with_plain_markers
from .message_tree import MessageTree, link
from .messages import NO_PARENT, Message, ToolCall
from .openai_form import openai_conversation, openai_messages
from .part_types import (
    Citation,
    ImagePart,
    MessagePart,
    OtherPart,
    ReasoningPart,
    RefusalPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from .parts import (
    ASSISTANT_ROLES,
    citations_in,
    content_of,
    images_in,
    message_text,
    part_text,
    parts_of,
    reasoning_in,
    text_in,
    unread_extra,
    without_citations,
    without_error_flags,
)
from .prompt import prompt_of, question_for_sql, question_of, question_text
from .provenance import Agent, Env, Kind, RunRef
from .reported import Reported, reported_by_source
from .reuse import ASKED_FOR_SCORING, SCORES_KEPT, is_copied, request_key, request_range
from .review import CORRECTED_REWARD, Entry, Exclusion, Label
from .run import (
    CUT_OFF,
    BraintrustLink,
    Ending,
    Run,
    Status,
    has_cut_off_rollouts,
    model_fields,
    tag_values,
    with_models,
)
from .scalars import Logged, checked_step
from .scores import LONE_REWARD, SCORE_KINDS, Scores, counted, episode_reward, named_score, weighted_sum
from .scoring import (
    EXTRACTING,
    EXTRACTOR,
    OWN_SCORING,
    SCORER_WARNINGS,
    Scoring,
    scorer_warnings,
    scoring_of,
    subset_scorings,
)
from .secrets import Secrets, holds_stand_in, redacted_settings
from .stored_form import stored_fields
from .task import Task, hash_of_contents, hashed_text, task_hash
from .tool_use import ToolUse, tool_uses
from .trace import (
    ABANDONED,
    Call,
    Failure,
    TokenContext,
    Trace,
    answers_in,
    failure_text,
    is_reply,
    question_in,
    turns_of,
)
from .trainable import TrainableRule, why_untrainable
from .usage import Usage, total_usage
