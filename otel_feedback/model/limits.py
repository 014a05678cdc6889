"""Stated limits. Input past one is refused with an error that names it."""

MIB = 1024 * 1024

MAX_REQUEST_BYTES = 32 * MIB  # to the API: as sent, and again after inflating
MAX_OTLP_BYTES = 128 * MIB  # the same for OTLP, unless the config says otherwise
MAX_REPEATED_BYTES = 128 * MIB  # each trace gets its own copy of its resources and scopes: those of one slice
MAX_ITEM_BYTES = 32 * MIB  # one span or log record, with its resource and scope
MAX_ITEM_VALUES = 500_000  # attributes, events, links and members of lists in one span or log record
MAX_REQUEST_ITEMS = 200_000  # log records or spans in one OTLP request
MAX_REQUEST_CONTAINERS = 2_000_000  # opening brackets, and commas, in one JSON request: each costs memory
MAX_HEAD_BYTES = 128 * 1024  # an HTTP request's line and headers
MAX_CONNECTIONS = 10_000  # to one HTTP port
MAX_DOWNLOADS = 8  # exports being sent at once; each holds a batch of records
MAX_STALL_S = 30  # for an HTTP head or a gRPC message to arrive, or an answer to be read on
MAX_RECORD_BYTES = 1 * MIB
MAX_ID_CHARS = 1024  # ids, and the feedback type
MAX_NESTING = 20  # of metadata and scope; protobuf parsers stop at 100 levels and spend 3 on each of ours
MAX_TAGS = 256
MAX_METADATA_KEYS = 256
MAX_MAGNITUDE = 1e100  # so that sums of squares stay finite
MAX_VERSION_LEAD_NS = 24 * 3600 * 10**9

MAX_BATCH = 1000  # records in a batch create, ids in a delete
MAX_PER_PAGE = 100
MAX_FILTER_VALUES = 1000
MAX_FILTER_DEMANDS = 32  # tags, keys or fields in one filter; planning a query takes time by their cube
MAX_GROUP_BY = 8
MAX_GROUPS = 100_000
MAX_LABEL_CHARS = 16 * MIB  # the groups' labels in one answer, together
MAX_POINTS = 200_000
MAX_PERCENTILES = 100
MAX_QUERY_S = 30
