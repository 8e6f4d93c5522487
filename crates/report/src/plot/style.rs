//! How lines are told apart: by colour, and for those who cannot see it, by dashes and shape.

use plotters::style::RGBColor;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Style {
    /// The colour that plotters draws with. The style sheet selects a line by this colour, to add
    /// dashes and dark mode.
    light: [u8; 3],
    dark: [u8; 3],
    dashes: &'static str,
    pub marker: &'static [(i32, i32)],
}

const ROUND: &[(i32, i32)] =
    &[(3, 7), (7, 3), (7, -3), (3, -7), (-3, -7), (-7, -3), (-7, 3), (-3, 7)];
const SQUARE: &[(i32, i32)] = &[(6, 6), (6, -6), (-6, -6), (-6, 6)];
const UP: &[(i32, i32)] = &[(0, -8), (8, 6), (-8, 6)];
const DIAMOND: &[(i32, i32)] = &[(0, -9), (8, 0), (0, 9), (-8, 0)];
const DOWN: &[(i32, i32)] = &[(0, 8), (8, -6), (-8, -6)];
const BOW: &[(i32, i32)] = &[(-7, -7), (7, 7), (7, -7), (-7, 7)];
const RIGHT: &[(i32, i32)] = &[(8, 0), (-6, 8), (-6, -8)];
const LEFT: &[(i32, i32)] = &[(-8, 0), (6, 8), (6, -8)];

/// After the palette of Okabe and Ito, with its yellow darkened to show on white.
pub(crate) const STYLES: [Style; 8] = [
    Style { light: [0, 114, 178], dark: [86, 170, 240], dashes: "none", marker: ROUND },
    Style { light: [213, 94, 0], dark: [255, 142, 66], dashes: "7 3", marker: SQUARE },
    Style { light: [0, 158, 115], dark: [48, 204, 158], dashes: "2 2", marker: UP },
    Style { light: [194, 100, 154], dark: [235, 152, 200], dashes: "9 3 2 3", marker: DIAMOND },
    Style { light: [60, 60, 66], dark: [222, 222, 228], dashes: "4 4", marker: DOWN },
    Style { light: [200, 145, 0], dark: [240, 216, 80], dashes: "14 3", marker: BOW },
    Style { light: [70, 170, 225], dark: [170, 222, 255], dashes: "6 2 2 2 2 2", marker: RIGHT },
    Style { light: [110, 70, 170], dark: [172, 142, 240], dashes: "2 5", marker: LEFT },
];

impl Style {
    pub(crate) fn nth(index: usize) -> &'static Style {
        &STYLES[index % STYLES.len()]
    }

    pub(crate) fn colour(&self) -> RGBColor {
        let [red, green, blue] = self.light;
        RGBColor(red, green, blue)
    }
}
