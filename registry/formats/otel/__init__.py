"""OpenTelemetry: OTLP traces of calls to models, from files or from `runs serve`."""

from .episodes import FORMAT, SpanTree, archived_spans, run_fields, unread_note
from .otlp import Signal, decode, encode_answer, encode_status
from .secrets import without_secrets
from .source import find
from .spans import Span, moment
