apiVersion: v2
name: widgets
description: The sample operator's new release, with the hooks that finish its upgrade
version: 2.0.0
