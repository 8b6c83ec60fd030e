"""The types of channel: those built in, and those of the entry-point group daybook.channels."""

import operator
from contextlib import suppress
from functools import cache, reduce
from typing import Annotated, Any, get_args

from pydantic import (
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
)

from daybook.channels.interface import Channel
from daybook.channels.settings import ChannelSettings, SmtpSettings, SqsSettings
from daybook.channels.webhook_settings import HttpSettings, WebhookSettings
from daybook.common.plug_ins import load_plug_in, plug_in_names
from daybook.common.services import Services
from daybook.common.settings import lower_case

GROUP = "daybook.channels"
_BUILT_IN: dict[str, type[ChannelSettings]] = {
    "webhook": WebhookSettings,
    "http": HttpSettings,
    "smtp": SmtpSettings,
    "sqs": SqsSettings,
}


def open_channel(settings: ChannelSettings, services: Services) -> Channel:
    """Nothing is dialled, and no credential is read, before the first send."""
    from daybook.channels.containment import ContainedChannel, UnopenedChannel

    try:
        settings.check()
        channel = settings.open(services)
        return channel if settings.type in _BUILT_IN else ContainedChannel(channel, settings)
    except Exception as error:
        return UnopenedChannel(error)


def _type_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *plug_in_names(GROUP)]))


def _settings_class(kind: str) -> type[ChannelSettings]:
    if kind in _BUILT_IN:
        return _BUILT_IN[kind]
    loaded = load_plug_in(GROUP, kind, ChannelSettings)
    if loaded is None:
        raise ValueError(
            f'"{kind}" is not a type of channel. Use one of: {", ".join(_type_names())}; '
            "or install the package that has it"
        )
    if get_args(loaded.model_fields["type"].annotation) != (kind,):
        raise ValueError(f'the plug-in "{kind}" must have the field type: Literal["{kind}"]')
    return loaded


@cache
def _reader(settings: Any) -> TypeAdapter[dict[str, ChannelSettings]]:
    return TypeAdapter(dict[str, settings])


def _read(typed: Any, info: ValidationInfo) -> ChannelSettings:
    if isinstance(typed, ChannelSettings):
        return typed
    kind = lower_case(typed.get("type")) if isinstance(typed, dict) else None
    if not (kind and isinstance(kind, str)):
        raise ValueError(
            f"a channel needs a type, as in {{type: webhook}}. Use one of: {', '.join(_type_names())}"
        )
    # Under its type, so that a fault's location has the tag that a union would give it.
    tagged = {kind: typed | {"type": kind}}
    return _reader(_settings_class(kind)).validate_python(tagged, context=info.context)[kind]


def _json_schema(_: object, handler: GetJsonSchemaHandler) -> dict[str, Any]:
    classes = []
    for kind in _type_names():
        with suppress(Exception):  # a broken plug-in troubles only the files that name it
            settings = _settings_class(kind)
            if kind not in _BUILT_IN:
                settings.model_json_schema()
            classes.append(settings)
    union: Any = Annotated[reduce(operator.or_, classes), Field(discriminator="type")]
    return handler(TypeAdapter(union).core_schema)


AnyChannel = Annotated[
    ChannelSettings, PlainValidator(_read), GetPydanticSchema(get_pydantic_json_schema=_json_schema)
]
"""A channel of daybook.yaml, read by the settings of its type."""
