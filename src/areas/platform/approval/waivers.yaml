# There is one of these for each policy that break-glass can waive, and it matches the same resources.
# `engine/approval/permits.rs` spells a permit the same way.
matchConstraints: {}
matchConditions:
  - name: approval-is-on
    expression: "params.spec.?mode.orValue('none') != 'none'"
  - name: breaks-glass
    expression: "!($UNWAIVED)"
variables:
  - name: meta
    expression: "request.operation == 'CREATE' ? object.metadata : oldObject.metadata"
  - name: permit
    expression: >-
      $RULE + ' ' + request.operation + ' '
      + request.kind.kind + (request.kind.group == '' ? '' : '.' + request.kind.group) + ' '
      + (variables.meta.?namespace.orValue('') == '' ? '' : variables.meta.namespace + '/') + variables.meta.name
      + (request.?subResource.orValue('') == '' ? '' : ' ' + request.subResource)
      + (request.operation == 'CREATE' ? '' : ' ' + variables.meta.uid)
      + (request.operation != 'UPDATE' ? '' : ' ' + (has(variables.meta.generation)
      ? string(variables.meta.generation) : string(variables.meta.resourceVersion)))
  - name: rulings
    expression: "params.spec.?rulings.orValue({})"
validations:
  - expression: >-
      variables.rulings.exists(id, variables.rulings[id].approved
      && variables.rulings[id].to == request.userInfo.username
      && variables.permit in variables.rulings[id].?permits.orValue([]))
    message: break-glass needs a colleague's approval here; make the change with tenure, which asks for it
