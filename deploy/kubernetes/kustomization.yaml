apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - nodes.yaml
  - csi-driver.yaml
  - csi-controller.yaml
  - csi-node.yaml
images:
  # No image is published: build deploy/Dockerfile, and name your registry here.
  - name: headrace
    newName: registry.example.com/headrace
    newTag: 0.1.0
