"""PodTemplate: a pod template kept by itself, for other tools to refer to."""

from wherry.api.kinds import POD_TEMPLATES
from wherry.api.types import PodTemplate

from ...resource import NAME, Resource
from ..podspec.template import check_template, default_template, prepare_template
from ..podspec.warnings import warn_of_pod
from .shared import container_columns, labels_column

POD_TEMPLATE = Resource[PodTemplate](
    POD_TEMPLATES,
    default=lambda thing: default_template(thing["template"]),
    prepare=lambda thing, _: prepare_template(thing["template"]),
    validate=lambda thing, _: check_template(thing["template"], "template"),
    warn=lambda thing: warn_of_pod(thing["template"], "template."),
    generation=lambda thing: thing["template"],
    returns_deleted=True,
    columns=[
        NAME,
        *container_columns("template", wide=False),
        labels_column("Pod Labels", "template.metadata.labels"),
    ],
)
