matchConstraints:
  resourceRules:
    - apiGroups: [tenure.dev]
      operations: [CREATE, UPDATE]
      resources: [acceptedfindings]
validations:
  - expression: "object.spec.?by.orValue('') == request.userInfo.username || oldObject != null && object.spec == oldObject.spec"
    message: a finding must be accepted in the caller's own name
