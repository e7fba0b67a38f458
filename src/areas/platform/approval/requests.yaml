matchConstraints:
  resourceRules:
    - apiGroups: [tenure.dev]
      operations: [CREATE, UPDATE]
      resources: [approvalrequests]
validations:
  - expression: "oldObject == null ? object.spec.?requester.orValue('') == request.userInfo.username : object.spec == oldObject.spec"
    message: approval is asked for in the caller's own name, and a request is never changed
