"""Kafka brokers on loopback, for the tests and the benchmarks: Apache's own, and a mock."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

JARS = os.environ.get("STREAM_NB_KAFKA")
NO_JARS = "no real Kafka broker: run `.ci/kafka FOLDER`, and set STREAM_NB_KAFKA to that folder"
PARTITIONS = 4  # The mock cluster gives every topic this many.
START_SECONDS = 180

# Clients of the plain listener may do anything. Those of the secure one need an ACL.
PROPERTIES = """
process.roles={roles}
node.id={node}
log.dirs={folder}/logs
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
log.retention.check.interval.ms=500
log.initial.task.delay.ms=0
log.index.size.max.bytes=1048576
"""

# confluent-kafka has no controls for the mock, so each line of input calls one of librdkafka's own.
MOCK = """
import ctypes, json, sys
from confluent_kafka import cimpl
library = ctypes.CDLL(cimpl.__file__)
class Pointer(ctypes.c_void_p): pass
library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = Pointer
library.rd_kafka_conf_new.restype = Pointer
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
settings = library.rd_kafka_conf_new()
library.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
producer = library.rd_kafka_new(0, settings, None, 0)
cluster = library.rd_kafka_mock_cluster_new(producer, int(sys.argv[1]))
print(library.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
for name, *arguments in map(json.loads, sys.stdin):
    arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
    print(getattr(library, f"rd_kafka_mock_{name}")(cluster, *arguments), flush=True)
"""


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self.settings = {"bootstrap.servers": address, "log_level": 0}

    def uri(self, topic: str) -> str:
        return f"kafka://{self.address}/{topic}"

    def create(self, topic: str) -> str:
        """Make a topic, and give its URI."""
        from confluent_kafka import Producer

        Producer(self.settings).list_topics(topic, 30)  # The mock makes what it is asked about.
        return self.uri(topic)

    def produce(self, topic: str, messages) -> None:
        """Send each dict of arguments for `Producer.produce`, such as `value` and `partition`."""
        from confluent_kafka import Producer

        failures = []
        settings = {"max.in.flight": 1, "delivery.report.only.error": True}
        settings["on_delivery"] = lambda error, _: failures.append(error)
        producer = Producer(self.settings | settings)
        producer.list_topics(topic, 30)
        for count, message in enumerate(messages, 1):
            producer.produce(topic, **message)
            if count % 50_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0 and not failures, failures[:1]

    def consume(self, topic: str) -> list:
        """Every message of a topic."""
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        settings = {"group.id": "check", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        settings["enable.auto.commit"] = False
        with contextlib.closing(Consumer(self.settings | settings)) as consumer:
            messages, unfinished = [], set(consumer.list_topics(topic, 30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unfinished])
            while unfinished:
                message = consumer.poll(30)
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    messages.append(message)
        return messages


class Mock(Cluster):
    """Its brokers are numbered from 1."""

    def __init__(self, process: subprocess.Popen) -> None:
        super().__init__(process.stdout.readline().strip())
        self._process = process

    def call(self, name: str, *arguments: str | int) -> None:
        """Call `rd_kafka_mock_NAME` of librdkafka's rdkafka_mock.h on this cluster."""
        print(json.dumps([name, *arguments]), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "0\n"


class Broker(Cluster):
    """`secure_address` speaks TLS, with `certificate`, and SCRAM-SHA-512.

    Node 1 is also the controller, and any other `node` joins the cluster of that `first` one.
    """

    def __init__(self, folder: Path, node: int = 1, first: "Broker | None" = None) -> None:
        from confluent_kafka.admin import AdminClient

        plain, self.secure_address, controller = _free_addresses(3)
        super().__init__(plain)
        self.certificate, self.logs = _make_certificate(folder), folder / "logs"
        self._properties, self._log = folder / "server.properties", folder / "broker.log"
        new_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.node, self.id = node, first.id if first else new_id
        self.controller = first.controller if first else controller
        listeners = f"PLAINTEXT://{plain},SASL_SSL://{self.secure_address}"
        own = {"roles": "broker", "listeners": listeners, "controller": self.controller}
        if first is None:
            own["roles"] += ",controller"
            own["listeners"] += f",CONTROLLER://{controller}"
        self._properties.write_text(PROPERTIES.format(folder=folder, node=node, **own))
        arguments = "format", f"--cluster-id={self.id}", f"--config={self._properties}"
        if self._java("kafka.tools.StorageTool", *arguments).wait():
            raise RuntimeError(self._log.read_text())
        self.admin = AdminClient(self.settings | {"reconnect.backoff.max.ms": 200})

    def _java(self, *arguments: str) -> subprocess.Popen:
        options = "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
        logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        command = ["java", *options, logging, "-cp", f"{JARS}/*", *arguments]
        with self._log.open("a") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self) -> None:
        from confluent_kafka import KafkaException

        self._process = self._java("kafka.Kafka", str(self._properties))
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                if self.node in self.admin.list_topics(timeout=1).brokers:
                    return
        raise RuntimeError(f"the broker did not start: {self._log.read_text()[-3000:]}")

    def stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def create(self, topic: str, partitions: int = PARTITIONS, **settings) -> str:
        """The settings are those of `NewTopic`."""
        from confluent_kafka.admin import NewTopic

        self.admin.create_topics([NewTopic(topic, partitions, **settings)])[topic].result()
        self.wait_for_leaders(topic, partitions)
        return self.uri(topic)

    def wait_for_leaders(self, topic: str, partitions: int) -> None:
        """The controller answers before the broker has made the logs."""
        from confluent_kafka import TopicPartition
        from confluent_kafka.admin import OffsetSpec

        ends = {TopicPartition(topic, p): OffsetSpec.latest() for p in range(partitions)}
        deadline = time.monotonic() + START_SECONDS
        while any(end.exception() for end in self.admin.list_offsets(ends).values()):
            assert time.monotonic() < deadline, f"{topic} has no leaders"
            time.sleep(0.05)
            self.admin.list_topics(topic, 30)  # Or it goes by the partitions that it knew.


@contextlib.contextmanager
def real_broker(node: int = 1, first: Broker | None = None):
    """Apache Kafka, from the jars that `.ci/kafka` fetches."""
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder), node, first)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


@contextlib.contextmanager
def mock_cluster(brokers: int = 1):
    """librdkafka's own. It keeps about 4.5 MB of each partition, and gets transactions wrong."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", MOCK, str(brokers)], **pipes) as process:
        try:
            yield Mock(process)
        finally:
            process.kill()


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in held]


def _make_certificate(folder: Path) -> Path:
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())
    return certificate
