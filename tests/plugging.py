"""Plug-ins as pip leaves them: a module, and a folder of metadata that names its entry points."""


def declare(folder, package, entries, source=None):
    metadata = folder / f"{package}-1.0.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entries.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[dermastudy.plugins]", *lines]))
    if source:
        (folder / f"{package}.py").write_text(source)
    return folder
