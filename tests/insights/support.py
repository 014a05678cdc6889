from otel_feedback.model.insights import DriversRequest
from otel_feedback.model.limits import MAX_BATCH
from otel_feedback.model.requests import BatchRequest
from otel_feedback.service.insights.drivers import drivers
from otel_feedback.service.write.api_writes import create_batch


def store(core, tenant, records):
    for start in range(0, len(records), MAX_BATCH):
        assert create_batch(core, tenant, BatchRequest(records[start : start + MAX_BATCH])).success


def post(api, records):
    for start in range(0, len(records), MAX_BATCH):
        assert api.call("POST", "/feedback/batch", {"feedback": records[start : start + MAX_BATCH]})["success"]


def drivers_of(core, tenant, records, **request):
    store(core, tenant, records)
    return drivers(core, tenant, DriversRequest(feedback_type="thumbs", **request)).drivers
