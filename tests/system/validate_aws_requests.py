"""Validates requests against botocore's service models, offline.

The argument is a JSON list of [service, operation, parameters]. Prints a JSON list of errors.
"""

import json
import sys

from botocore.session import Session
from botocore.validate import ParamValidator


def find_constraint_errors(value, shape, path):
    """Yields violations of what ParamValidator omits: enums and maxima."""
    size = value if isinstance(value, (int, float)) else len(value)
    if size > shape.metadata.get("max", size):
        yield f"{path}: {size} exceeds the maximum of {shape.metadata['max']}"
    if shape.type_name == "structure":
        for name, member in value.items():
            yield from find_constraint_errors(member, shape.members[name], f"{path}.{name}")
    elif shape.type_name == "list":
        for index, member in enumerate(value):
            yield from find_constraint_errors(member, shape.member, f"{path}[{index}]")
    elif shape.type_name == "map":
        for key, member in value.items():
            yield from find_constraint_errors(key, shape.key, f"{path}.{key}")
            yield from find_constraint_errors(member, shape.value, f"{path}.{key}")
    elif shape.type_name == "string" and shape.enum and value not in shape.enum:
        yield f"{path}: {value} is not in the enum {shape.name}: {', '.join(shape.enum)}"


def find_filter_errors(filters, model):
    """The model types a filter's name as a string, and lists the valid names only in its documentation."""
    documentation = model.operation_model("DescribeInstances").input_shape.members["Filters"].documentation
    for entry in filters:
        if f"<code>{entry['Name']}</code> -" not in documentation:
            yield f"DescribeInstances has no filter {entry['Name']}"
        elif entry["Name"] == "instance-state-name":
            for state in entry["Values"]:
                yield from find_constraint_errors(state, model.shape_for("InstanceStateName"), entry["Name"])


def find_request_errors(model, operation, parameters):
    shape = model.operation_model(operation).input_shape
    report = ParamValidator().validate(parameters, shape)
    if report.has_errors():
        yield f"{operation}: {report.generate_report()}"
        return
    yield from find_constraint_errors(parameters, shape, operation)
    if operation == "DescribeInstances":
        yield from find_filter_errors(parameters["Filters"], model)


if __name__ == "__main__":
    session = Session()
    errors = []
    for service, operation, parameters in json.loads(sys.argv[1]):
        errors.extend(find_request_errors(session.get_service_model(service), operation, parameters))
    print(json.dumps(errors))
