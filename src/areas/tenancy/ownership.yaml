# Ownership is RBAC on the virtual resource tenants.tenure.dev, so the policy lists no people.
# A namespace's status and finalize subresources can rewrite its labels too.
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      operations: [CREATE, UPDATE, DELETE]
      resources: [namespaces, namespaces/status, namespaces/finalize]
matchConditions:
  - name: not-an-admin
    expression: "!authorizer.group('tenure.dev').resource('tenants').check('administer').allowed()"
variables:
  - name: before
    expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
  - name: after
    expression: "object == null ? variables.before : object.metadata.?labels.orValue({})"
  - name: name
    expression: "oldObject == null ? object.metadata.?name.orValue('') : oldObject.metadata.name"
  - name: tenant
    expression: "(oldObject == null ? variables.after : variables.before)[?$LABEL].orValue('')"
  - name: member
    expression: "authorizer.group('tenure.dev').resource('tenants').check('belong').allowed()"
  - name: manages
    expression: >-
      variables.tenant != '' && authorizer.group('tenure.dev').resource('tenants')
      .namespace(variables.name).name(variables.tenant).check('manage').allowed()
  - name: steward
    expression: "authorizer.group('tenure.dev').resource('tenants').check('manage').allowed()"
  - name: fenced
    expression: "object != null && (variables.tenant != '' || variables.member)"
  - name: notesBefore
    expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  - name: notesAfter
    expression: "object == null ? variables.notesBefore : object.metadata.?annotations.orValue({})"
  - name: changedLabels
    expression: >-
      variables.after.filter(k, !(k in variables.before) || variables.before[k] != variables.after[k])
      + variables.before.filter(k, !(k in variables.after))
  - name: changedNotes
    expression: >-
      variables.notesAfter.filter(k, !(k in variables.notesBefore) || variables.notesBefore[k] != variables.notesAfter[k])
      + variables.notesBefore.filter(k, !(k in variables.notesAfter))
  # A tenant's own Flux labels what it applies. Its account may claim a namespace that no other Flux has.
  - name: ownersLabels
    expression: >-
      ['kustomize.toolkit.fluxcd.io/name', 'helm.toolkit.fluxcd.io/name'].filter(k, (k + 'space') in variables.after
      && request.userInfo.username.startsWith('system:serviceaccount:' + variables.after[k + 'space'] + ':')
      && variables.before[?(k + 'space')].orValue(variables.after[k + 'space']) == variables.after[k + 'space'])
  - name: steering
    expression: >-
      (variables.changedLabels.filter(k, k != $LABEL && !variables.ownersLabels.exists(own, k in [own, own + 'space']))
      + variables.changedNotes).filter(k, $ADMINS.exists(prefix, k.startsWith(prefix))
      || ($DOMAINS.exists(domain, ('.' + k.split('/')[0]).endsWith(domain))
      && !$OPEN.exists(prefix, k.startsWith(prefix)) && !variables.steward))
validations:
  - expression: "oldObject != null || variables.tenant != '' || !variables.member"
    message: a tenant's namespace needs its tenant label, which kubectl create namespace cannot set
    messageExpression: >-
      'a new namespace needs your tenant as its label, which kubectl create namespace cannot set. Apply this: '
      + '{apiVersion: v1, kind: Namespace, metadata: {name: ' + variables.name + ', labels: {' + $LABEL + ': YOUR-TENANT}}}'
  - expression: "oldObject == null || variables.tenant != '' || !variables.member"
    message: this namespace belongs to no tenant; ask an admin
  - expression: "variables.tenant == '' || variables.manages"
    message: this namespace belongs to another tenant; ask its members or an admin
    messageExpression: "'you are not a member of tenant ' + variables.tenant + '; ask its members or an admin'"
  - expression: "oldObject == null || !($LABEL in variables.changedLabels)"
    message: only an admin changes a namespace's tenant, with tenure namespace move
  - expression: >-
      oldObject != null || !variables.fenced
      || !(variables.name in $RESERVED || ['kube-', 'garden-', 'clusternet-'].exists(p, variables.name.startsWith(p)))
    message: this name is reserved for the platform; choose another
  - expression: >-
      !variables.fenced || variables.changedLabels.all(k, !k.startsWith('pod-security.kubernetes.io/')
      || variables.after[?k].orValue('') in ['restricted', 'latest']
      || (variables.after[?k].orValue('') == 'baseline' && variables.before[?k].orValue('') == 'privileged'))
    message: pod security may only be tightened, to restricted; ask an admin
  - expression: >-
      !variables.fenced || object.metadata.?ownerReferences.orValue([]).all(added, oldObject != null
      && oldObject.metadata.?ownerReferences.orValue([]).exists(had, had.uid == added.uid && had.name == added.name
      && had.kind == added.kind && had.apiVersion == added.apiVersion))
    message: an owner reference can get a namespace deleted, so only an admin adds one
  - expression: "!variables.fenced || size(variables.steering) == 0"
    message: this label or annotation steers the platform's controllers, so only an admin changes it
