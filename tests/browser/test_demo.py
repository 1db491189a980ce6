import re


def test_from_the_demo_to_a_new_runs_results(installation, person):
    password = re.search(r"Password: (\S+)", installation.run("demo", "--no-serve"))[1]
    installation.serve()
    visitor = person()
    visitor.page.goto("/studies/demo/")
    visitor.look("login")
    visitor.fill(Username="demo", Password=password)
    visitor.click("Log in")
    visitor.sees("Synthetic North")
    visitor.look("demo-overview")
    visitor.click("Images")
    visitor.fill(Diagnosis="mel", Site="Synthetic East")
    visitor.click("Filter")
    assert visitor.page.locator(".gallery li").count() == 12
    visitor.start_run("Relative color histogram", "mine", Min_bin_share=0.002)
    visitor.sees("Color clustering ratio by split")
    assert visitor.page.locator(".figure-card").count() == 6
    visitor.look("demo-run")
    visitor.click("See it image by image.")
    visitor.look("demo-run-image")
