"""What only the people behind an evaluation can say of it. It is the file of `export --about`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from worktrial.core.errors import InputError
from worktrial.core.settings import Settings
from worktrial.files.yamlfile import Document, read_yaml

FORMAT_VERSION = 1

Relationship = Literal["first_party", "third_party", "collaborative", "other"]


def _joined(value: Any) -> Any:
    return "; ".join(map(str, value)) if isinstance(value, list) else value


Text = Annotated[str | None, BeforeValidator(_joined)]


class About(Settings):
    version: int = Field(FORMAT_VERSION, ge=1)
    organization: Text = None
    relationship: Relationship | None = None
    deployment_type: Literal["self_deployed", "externally_managed", "unknown"] = "unknown"
    model_availability: Literal["open_weights", "closed_weights", "unknown"] = "unknown"
    risks: Text = None
    # The rest go by the names that Evaluation Cards gives a benchmark's fields.
    name: Text = None
    overview: Text = None
    data_type: Text = None
    domains: Text = None
    languages: Text = None
    similar_benchmarks: Text = None
    resources: Text = None
    goal: Text = None
    audience: Text = None
    tasks: Text = None
    limitations: Text = None
    out_of_scope_uses: Text = None
    methods: Text = None
    metrics: Text = None
    calculation: Text = None
    interpretation: Text = None
    baseline_results: Text = None
    validation: Text = None
    privacy_and_anonymity: Text = None
    data_licensing: Text = None
    consent_procedures: Text = None
    compliance_with_regulations: Text = None
    source: Text = None
    size: Text = None
    format: Text = None
    annotation: Text = None
    lifecycle_status: Text = None
    preregistration_url: Text = None


def read_about(given: Path | Mapping[str, Any] | None) -> About:
    """From a file, or from its keys as Python gives them."""
    if given is None:
        return About()
    document = read_yaml(given) if isinstance(given, Path) else Document(dict(given))
    document.refuse_newer_than(FORMAT_VERSION)
    if not isinstance(document.data, dict):
        raise InputError(document.problem((), "should be keys with values, such as organization."))
    return document.validate(About, document.data)
