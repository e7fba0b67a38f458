# The server runs this once per PlanVisibility, whose status is a lookup table that tenants cannot edit. An audience
# is a string of flags: whether it is listed, then one per plan. The namespace's and the tenant's must both be 1, unless
# one is 2, a grant. A tenant's grant gives way to n, the namespace's own entry. A reference is judged only when it
# changes, so that existing instances stay editable.
matchConstraints:
  resourceRules:
    - apiGroups: [servicecatalog.k8s.io]
      operations: [CREATE, UPDATE]
      resources: [serviceinstances]
matchConditions:
  - name: by-admission
    expression: "params.?spec.?delivery.orValue('') != 'Brokers' || (has(params.status) && has(params.status.lookup))"
variables:
  - name: before
    expression: "oldObject == null ? [] : $OLD_REFERENCES"
  - name: changed
    expression: "$REFERENCES.filter(r, (r[1] != '' || r[2] != '') && !(r in variables.before))"
  - name: synced
    expression: "has(params.status) && has(params.status.lookup)"
  - name: ours
    expression: >-
      !variables.synced ? [] : variables.changed.filter(r,
      r[0] == 'objects' ? r[2] in params.status.lookup.plans
      || (r[1] in params.status.lookup.objects && (r[2] != '' || r[3] == ''))
      : r[1] in params.status.lookup[r[0]])
  - name: positions
    expression: >-
      variables.ours.map(r, r[0] == 'objects' ? params.status.lookup.plans[?r[2]].orValue(0)
      : params.status.lookup[r[0]][r[1]][?r[2]].orValue(0)).map(position, int(position))
  - name: tenant
    expression: >-
      namespaceObject.metadata.?labels[?$LABEL].orValue(namespaceObject.metadata.?labels[?$CAPSULE].orValue(''))
  - name: audiences
    expression: >-
      !variables.synced ? [] : [params.status.lookup.namespaces[?namespaceObject.metadata.name].orValue(0),
      params.status.lookup.tenants[?variables.tenant].orValue(0)].map(at, params.status.lookup.audiences[int(at)])
validations:
  - expression: "variables.synced || size(variables.changed) == 0"
    message: >-
      a PlanVisibility has not been synced yet, so no cluster-wide plan can be judged; is tenure controller running?
  - expression: "!(0 in variables.positions)"
    message: this plan is new since the broker's PlanVisibility was synced, or does not exist; try again shortly
  - expression: >-
      variables.positions.all(at, variables.audiences.exists(flags, flags.charAt(0) == '1')
      && (variables.audiences[0].charAt(at) + variables.audiences[1].charAt(at)) in ['11', '02', '12', '20', '21', '22'])
    message: this namespace may not use this plan; tenure get plans -n NAMESPACE lists those that it may
    messageExpression: >-
      'namespace ' + namespaceObject.metadata.name + ' may not use this plan of broker ' + params.metadata.name
      + '; tenure get plans -n ' + namespaceObject.metadata.name + ' lists those that it may'
