"""What Prometheus scrapes. No label's value comes from a caller, so the series stay few."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "bert_tf_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "bert_tf_request_seconds", "Time to answer a request.", ["route"], registry=registry
        )
        self.predictions = Counter(
            "bert_tf_predictions", "Texts given each label.", ["label"], registry=registry
        )
        self.confidence = Histogram(
            "bert_tf_confidence",
            "Confidence of each prediction.",
            buckets=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99),
            registry=registry,
        )
        self.batch_texts = Histogram(
            "bert_tf_batch_texts",
            "Texts in each batch that the model ran.",
            buckets=[2**power for power in range(11)],
            registry=registry,
        )
        self.batch_seconds = Histogram(
            "bert_tf_batch_seconds", "The model's time on each batch.", registry=registry
        )
        self.queued_texts = Gauge(
            "bert_tf_queued_texts", "Texts of unanswered requests.", registry=registry
        )
