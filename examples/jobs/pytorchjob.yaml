# A master and three workers that start together. Needs version 1 of Kubeflow's Training Operator.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            # The master and the workers together.
            kube-extender.io/gang-size: "4"
        spec:
          schedulerName: kube-extender
          containers:
            # The operator requires this name.
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [python, -c]
              args: ["import torch.distributed as d; d.init_process_group('gloo'); d.barrier()"]
              resources:
                limits:
                  nvidia.com/gpu: 8
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            kube-extender.io/gang-size: "4"
        spec:
          schedulerName: kube-extender
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [python, -c]
              args: ["import torch.distributed as d; d.init_process_group('gloo'); d.barrier()"]
              resources:
                limits:
                  nvidia.com/gpu: 8
